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
        $config = config('queen.supervisor');
        $config['shutdown_grace'] = (int) $config['shutdown_grace'];
        $config['poll_interval'] = (float) $config['poll_interval'];
        foreach ($config['supervisors'] as $name => &$pool) {
            $pool['timeout'] = (int) $pool['timeout'];
            if ($pool['timeout'] >= min($pool['retry_after'], $config['shutdown_grace'])) {
                throw new \InvalidArgumentException("The timeout of [$name] must be below retry_after and shutdown_grace.");
            }
        }
        $this->output->writeln(json_encode([
            'version' => 2,
            'cwd' => base_path(),
            'php_binary' => PHP_BINARY,
            'artisan' => base_path('artisan'),
            'state_directory' => self::stateDirectory(),
        ] + $config + ['heartbeat_timeout' => 60, 'control_ttl' => 3600], JSON_UNESCAPED_SLASHES), 4);

        return 0;
    }
}
