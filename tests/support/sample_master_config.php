<?php
// How the sample master gets its configuration and judges it, in the words of Queen's.

const DEFAULTS = [
    'poll_interval' => 0.1, 'http_timeout' => 5, 'heartbeat_timeout' => 60, 'control_ttl' => 3600,
    'shutdown_grace' => 75, 'process_limit' => 256, 'telemetry_ttl' => 300,
];
const SHOWN_OPTIONS = [
    'connection' => 'redis', 'consumer_group' => 'laravel', 'queues' => ['default'],
    'balance' => 'simple', 'strategy' => 'size', 'processes' => 1, 'min_processes' => 1,
    'max_processes' => 1, 'timeout' => 60, 'retry_after' => 90, 'lease_renewal' => false,
    'process_cost_per_worker' => 1, 'tries' => 1, 'memory' => 128,
];
const HIDDEN_OPTIONS = [
    'sleep' => 0.1, 'restart_backoff' => 1, 'restart_backoff_max' => 30, 'stable_after' => 60,
    'max_jobs' => 0, 'max_time' => 0, 'target_jobs_per_process' => 10, 'balance_cooldown' => 0,
    'balance_max_shift' => 1,
];
// A type is a name, [TYPE] for a list, ['*' => TYPE] for a map, or the name of one of these structs.
const STRUCTS = [
    'Config' => [
        'version' => 'u32', 'cwd' => 'string', 'php_binary' => 'string', 'artisan' => 'string',
        'state_directory' => 'string', 'poll_interval' => 'time', 'http_timeout' => 'time',
        'shutdown_grace' => 'time', 'telemetry_ttl' => 'u64', 'control_ttl' => 'u64',
        'heartbeat_timeout' => 'u64', 'process_limit' => 'usize', 'queen' => 'QueenConfig',
        'connections' => ['*' => 'QueenConfig'], 'supervisors' => ['*' => 'SupervisorConfig'],
        'remote_status' => 'any', 'coordination' => 'any', 'prefork' => 'boolean',
        'event_driven' => 'any', 'lease_service' => 'boolean',
    ],
    'QueenConfig' => ['url' => 'string', 'urls' => ['string'], 'bearer_token' => '?string', 'headers' => 'any'],
    'SupervisorConfig' => [
        'connection' => 'string', 'consumer_group' => 'string', 'queues' => ['string'],
        'balance' => 'string', 'strategy' => 'string', 'processes' => 'usize', 'min_processes' => 'usize',
        'max_processes' => 'usize', 'target_jobs_per_process' => 'usize', 'target_clear_seconds' => 'f64',
        'default_runtime_seconds' => 'f64', 'balance_cooldown' => 'time', 'balance_max_shift' => 'usize',
        'retry_after' => 'u64', 'lease_renewal' => 'boolean', 'scale_down_delay' => 'u64',
        'min_processes_per_queue' => 'usize', 'fast_scale_up' => 'boolean', 'restart_backoff' => 'time',
        'restart_backoff_max' => 'time', 'stable_after' => 'time', 'sleep' => 'time', 'timeout' => 'time',
        'tries' => 'u64', 'memory' => 'u64', 'backoff' => 'u64', 'max_jobs' => 'u64', 'max_time' => 'time',
        'rest' => 'u64', 'force' => 'boolean', 'quiet' => 'boolean',
    ],
];
const LARGEST_CONFIGURATION = 1048576;

function read_private_configuration(string $path): string
{
    $found = look($path) ?? throw new Exception(os_error(2));
    need($found['uid'] === posix_geteuid(), "configuration $path must be owned by the supervisor user");
    need(!($found['mode'] & 07177), "configuration $path must use mode 0600 or stricter");
    return file_get_contents($path);
}

/** Artisan inherits the folder, the environment, stdin and stderr. */
function ask_artisan(string $php, string $artisan): string
{
    $command = [$php, $artisan, 'queen:supervisor-config', '--for-engine'];
    $process = @proc_open($command, [1 => ['pipe', 'w']], $pipes);
    $json = stream_get_contents($pipes[1], LARGEST_CONFIGURATION + 1);
    if (strlen($json) > LARGEST_CONFIGURATION) {
        proc_terminate($process, SIGKILL);
        throw new Exception('Artisan configuration is larger than ' . LARGEST_CONFIGURATION . ' bytes');
    }
    $exit = proc_close($process);
    need($exit !== 127, os_error(2));
    need($exit === 0, "Artisan configuration exporter exited with exit status: $exit");
    return $json;
}

/** Refuses an unknown key or a wrong type as serde does, which quotes the value. */
final class Types
{
    private int $offset = 0;

    public function __construct(private string $json, private bool $allows_unknown_keys)
    {
    }

    public function check(mixed $value, string|array $type): void
    {
        $is_count = is_int($value) && $value >= 0;
        [$fits, $expected] = match (true) {
            is_array($type) => isset($type['*']) ? [is_object($value), 'a map'] : [is_array($value), 'a sequence'],
            isset(STRUCTS[$type]) => [is_object($value), "struct $type"],
            default => match ($type) {
                'any' => [true, ''],
                'string' => [is_string($value), 'a string'],
                '?string' => [is_string($value ?? ''), 'a string'],
                'boolean' => [is_bool($value), 'a boolean'],
                'f64' => [is_int($value) || is_float($value), 'f64'],
                'time' => [$is_count || is_float($value), 'u64'],
                default => [$is_count, $type],
            },
        };
        if (!$fits) {
            $fault = is_int($value) && preg_match('/^u(32|64|size)$/', $expected) ? 'value' : 'type';
            $this->offset += is_array($value) || is_object($value) ? 0 : strlen(self::text($value));
            $this->refuse("invalid $fault: " . self::describe($value) . ", expected $expected");
        }
        if (is_array($type) || isset(STRUCTS[$type])) {
            $this->check_members($value, is_array($type) ? $type : STRUCTS[$type]);
        }
    }

    private function check_members(array|object $members, array $types): void
    {
        foreach ($members as $key => $value) {
            if (is_object($members)) {
                $pattern = '/' . preg_quote(self::text($key), '/') . '\s*:\s*/';
                if (preg_match($pattern, $this->json, $found, PREG_OFFSET_CAPTURE, $this->offset)) {
                    $this->offset = $found[0][1] + strlen($found[0][0]);
                }
            }
            if ($type = $types[$key] ?? $types['*'] ?? $types[0] ?? null) {
                $this->check($value, $type);
            } elseif (!$this->allows_unknown_keys && !str_starts_with($key, 'sample_')) {
                $this->refuse("unknown field `$key`, expected one of `" . implode('`, `', array_keys($types)) . '`');
            }
        }
    }

    private function refuse(string $reason): never
    {
        $lines = explode("\n", substr($this->json, 0, $this->offset));
        throw new Exception("$reason at line " . count($lines) . ' column ' . strlen(end($lines)));
    }

    private static function describe(mixed $value): string
    {
        return match (gettype($value)) {
            'string' => 'string ' . self::text($value),
            'integer', 'boolean' => gettype($value) . ' `' . self::text($value) . '`',
            'double' => "floating point `$value`",
            'array' => 'sequence',
            'object' => 'map',
            'NULL' => 'null',
        };
    }

    private static function text(mixed $value): string
    {
        return json_encode($value, JSON_UNESCAPED_SLASHES | JSON_UNESCAPED_UNICODE);
    }
}

function validate(string $json): array
{
    $config = decode($json);
    (new Types($json, $config['sample_is_newer'] ?? false))->check(json_decode($json), 'Config');
    $config += DEFAULTS;
    need($config['version'] === 2, "unsupported configuration version {$config['version']}");
    need(
        preg_match('~^/+[^/]~', $config['state_directory'])
            && !in_array('..', explode('/', $config['state_directory'])),
        "state_directory must be an absolute, non-root path without '..'",
    );
    need($config['supervisors'], 'configuration has no supervisors');
    foreach ($config['connections'] ?? [] as $name => $connection) {
        need(($connection['bearer_token'] ?? null) !== '', "connection [$name] has an empty bearer token");
    }
    $budget = $config['poll_interval'] + 5;
    foreach ($config['supervisors'] as $name => $options) {
        $options = $config['supervisors'][$name] = $options + SHOWN_OPTIONS + HIDDEN_OPTIONS;
        need(in_array($options['balance'], ['auto', 'simple', 'off']), "supervisor [$name] has invalid balance");
        need(
            $options['min_processes'] <= $options['processes'] && $options['processes'] <= $options['max_processes'],
            "supervisor [$name] has invalid process bounds",
        );
        need($options['retry_after'] > $options['timeout'], "supervisor [$name] has invalid runtime policy");
        need($config['shutdown_grace'] > $options['timeout'], "shutdown_grace must exceed timeout for [$name]");
        $budget += $config['http_timeout'] + 5 * $options['max_processes'];
    }
    need(
        $config['heartbeat_timeout'] > $budget,
        "heartbeat_timeout must exceed the conservative control-loop budget of $budget seconds",
    );
    return $config;
}
