<?php
// A stand-in for an app's artisan, for tests that need a master and no Laravel.
//
// artisan.json holds changes to the configuration that it prints, and these switches:
// - sample_url: a wrong address for the broker, as QUEEN_URL in .env is.
// - sample_token: the bearer token, as QUEEN_BEARER_TOKEN in .env is.
// - sample_read_token: the master's own token, as QUEEN_SUPERVISOR_READ_BEARER_TOKEN in .env is.
// - sample_broker: the address of an HTTP broker, which the master asks for depths.
// - sample_boot_seconds: how long a worker takes to boot.
// - sample_for_engine: changes to the form that only the engine gets.
// - sample_warning: a line for stderr, with that form.
// - sample_fetch_error: every pop fails with this, while the depth can still be had.

const STORAGE = __DIR__ . '/storage';
const SWITCHES = [
    'sample_url', 'sample_token', 'sample_read_token', 'sample_broker', 'sample_boot_seconds',
    'sample_for_engine', 'sample_warning', 'sample_fetch_error',
];
define('CHANGES', json_decode(file_get_contents(__DIR__ . '/artisan.json'), true));

function setting(string $name): ?string
{
    preg_match("/^$name=['\"]?([^'\"\n]+)/m", (string) @file_get_contents(__DIR__ . '/.env'), $line);
    return getenv($name) ?: $line[1] ?? null;
}

function wrong_url(): ?string
{
    return CHANGES['sample_url'] ?? setting('QUEEN_URL');
}

function broker_error(): ?string
{
    $is_down = in_array(trim((string) @file_get_contents(STORAGE . '/broker')), ['down', 'hung']);
    return wrong_url() || $is_down ? 'Connection refused' : null;
}

function resolve_pool(array $pool): array
{
    $pool += ['connection' => 'redis', 'queues' => ['default'], 'min_processes' => 1];
    $pool['max_processes'] ??= max($pool['processes'] ?? 0, $pool['min_processes'], count($pool['queues']));
    return $pool + [
        'processes' => $pool['max_processes'], 'timeout' => 60, 'retry_after' => 90,
        'lease_renewal' => false, 'max_jobs' => 0, 'max_time' => 0,
    ];
}

function print_configuration(bool $is_for_engine): void
{
    $state = setting('QUEEN_SUPERVISOR_STATE_DIRECTORY') ?? STORAGE . '/queen-supervisor';
    $pools = array_map('resolve_pool', CHANGES['supervisors']);
    $url = wrong_url() ?? CHANGES['sample_broker'] ?? 'file://' . STORAGE . '/broker';
    $token = CHANGES['sample_read_token'] ?? setting('QUEEN_SUPERVISOR_READ_BEARER_TOKEN');
    $token ??= CHANGES['sample_token'] ?? setting('QUEEN_BEARER_TOKEN');
    $token = $token === null || $is_for_engine ? $token : '[redacted]';
    $connection = ['url' => $url, 'urls' => [$url], 'bearer_token' => $token, 'headers' => new stdClass()];
    $document = ['supervisors' => $pools] + array_diff_key(CHANGES, array_flip(SWITCHES)) + [
        'version' => 2, 'cwd' => __DIR__, 'php_binary' => PHP_BINARY, 'artisan' => __FILE__,
        'state_directory' => $state[0] === '/' ? $state : __DIR__ . "/$state",
        'shutdown_grace' => 75, 'process_limit' => 256,
        'heartbeat_timeout' => max(60, 15 + 5 * (count($pools) + array_sum(array_column($pools, 'max_processes')))),
        'queen' => $connection, 'connections' => array_fill_keys(array_column($pools, 'connection'), $connection),
    ];
    $document += isset(CHANGES['sample_prefork_seconds']) ? ['prefork' => true] : [];
    if ($is_for_engine) {
        $document = array_replace_recursive($document, CHANGES['sample_for_engine'] ?? []);
        isset(CHANGES['sample_warning']) && fwrite(STDERR, CHANGES['sample_warning'] . "\n");
    }
    echo json_encode($document, JSON_UNESCAPED_SLASHES), "\n";
}

/** Like queue:work, it finishes its job after SIGTERM. A job lasts while its file is there. */
function work(int $max_jobs, float $max_time): void
{
    [$stopping, $jobs, $started, $failing] = [false, 0, microtime(true), null];
    $failures = getenv('QUEEN_SUPERVISOR_EXITS_DIR') . '/' . getmypid() . '.pop-failures';
    pcntl_async_signals(true);
    pcntl_signal(SIGTERM, function () use (&$stopping) {
        $stopping = true;
    });
    pcntl_signal(SIGCONT, fn () => null); // Laravel's catches it from the start of its loop.
    for (; !$stopping; usleep(20000)) {
        if ($error = CHANGES['sample_fetch_error'] ?? broker_error()) {
            $failing ??= ['pid' => getmypid(), 'failing_since' => time(), 'failures' => 0];
            $failing = ['failures' => $failing['failures'] + 1, 'error' => "RuntimeException: $error"] + $failing;
            @file_put_contents("$failures.tmp", json_encode($failing)) && chmod("$failures.tmp", 0600) && rename("$failures.tmp", $failures);
        } else {
            $failing && @unlink($failures);
            $failing = null;
            $jobs += (int) run_job();
        }
        if ($max_jobs && $jobs >= $max_jobs || $max_time && microtime(true) - $started >= $max_time) {
            break;
        }
    }
    @unlink($failures);
}

function run_job(): bool
{
    if (!@rename(STORAGE . '/job', STORAGE . '/job.running')) {
        return false;
    }
    file_put_contents(STORAGE . '/events', "job started\n", FILE_APPEND);
    for (; file_exists(STORAGE . '/job.running'); clearstatcache()) {
        usleep(20000);
    }
    file_put_contents(STORAGE . '/events', "job finished\n", FILE_APPEND);
    return true;
}

function option(string $name): string
{
    return explode('=', current(preg_grep("/^--$name=/", $_SERVER['argv'])) ?: '=0')[1];
}

$argv[1] === 'queue:work' && usleep((int) ((CHANGES['sample_boot_seconds'] ?? 0) * 1e6));
if ($argv[1] === 'queen:supervisor-config') {
    print_configuration(in_array('--for-engine', $argv));
} elseif ($argv[1] !== 'queue:work') {
    echo "Command \"$argv[1]\" is not defined.\n";
    exit(1);
} elseif (file_exists(__DIR__ . '/workers-exit')) {
    fwrite(STDERR, "The sample worker exits as it boots.\n");
    exit((int) file_get_contents(__DIR__ . '/workers-exit'));
} else {
    work((int) option('max-jobs'), (float) option('max-time'));
}
