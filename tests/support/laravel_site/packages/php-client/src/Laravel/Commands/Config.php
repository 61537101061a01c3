<?php

namespace Queen\Laravel\Commands;

class Config extends \Illuminate\Console\Command
{
    protected $signature = 'queen:supervisor-config {--pretty} {--for-engine}';

    public static function stateDirectory(): string
    {
        $path = config('queen.supervisor.state_directory');
        if (in_array('..', explode('/', $path), true)) {
            throw new \InvalidArgumentException('state_directory may not hold parent traversal.');
        }

        return str_starts_with($path, '/') ? $path : base_path($path);
    }

    public function handle(): int
    {
        $document = $this->resolve();
        if ($this->option('for-engine')) {
            $document = array_replace_recursive($document, json_decode(config('sample.for_engine') ?? '{}', true));
            config('sample.warning') && fwrite(STDERR, config('sample.warning')."\n");
        }
        $this->output->writeln(json_encode($document, JSON_UNESCAPED_SLASHES), 4);

        return 0;
    }

    private function resolve(): array
    {
        $config = config('queen.supervisor');
        unset($config['read_bearer_token']);
        $config['shutdown_grace'] = (int) $config['shutdown_grace'];
        $config['poll_interval'] = (float) $config['poll_interval'];
        foreach ($config['supervisors'] as $name => &$pool) {
            $pool = array_map(fn ($value) => is_numeric($value) ? +$value : $value, $pool);
            $pool['queues'] = explode(',', implode(',', (array) $pool['queues']));
            $pool['processes'] ??= $pool['max_processes'];
            if ($pool['timeout'] >= min($pool['retry_after'], $config['shutdown_grace'])) {
                throw new \InvalidArgumentException("The timeout of [$name] must be below retry_after and shutdown_grace.");
            }
        }
        if (config('sample.unnamed_pools')) {
            $config['supervisors'] = array_values($config['supervisors']);
        }
        if (config('sample.prefork_seconds')) {
            $config += ['prefork' => true, 'sample_prefork_seconds' => (float) config('sample.prefork_seconds')];
        }
        $workers = array_sum(array_column($config['supervisors'], 'max_processes'));

        return [
            'version' => 2,
            'cwd' => base_path(),
            'php_binary' => PHP_BINARY,
            'artisan' => base_path('artisan'),
            'state_directory' => self::stateDirectory(),
        ] + $config + [
            'heartbeat_timeout' => 55 + 5 * $workers,
            'control_ttl' => 3600,
            'queen' => $this->connection(),
            'connections' => ['redis' => $this->connection()],
            'sample_redis_prefix' => config('database.redis.options.prefix'),
        ];
    }

    private function connection(): array
    {
        ['url' => $url, 'host' => $host, 'port' => $port] = config('database.redis.broker');
        $url ??= config('sample.broker') ?? ($port ? "tcp://$host:$port" : "unix://$host");
        $token = config('queen.supervisor.read_bearer_token') ?? config('queen.bearer_token');
        $token = $token === null || $this->option('for-engine') ? $token : '[redacted]';

        return ['url' => $url, 'urls' => [$url], 'bearer_token' => $token, 'headers' => new \stdClass];
    }
}
