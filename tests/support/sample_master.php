<?php
// A sample master, packed as a `#!` engine. tests/master/test_sample_master.py holds it to
// recordings of Queen's. It departs from Queen's in these ways only:
//
// - Times may be fractions of a second, and a key that is left out has a default. It scales down with no delay.
// - It asks an http:// broker as Queen's does. For a socket's URL it asks Redis, and otherwise it reads the
//   file storage/broker, which may hold the depths as JSON. With any, that file may say "down" or "hung".
// - It has no fork server, and with `prefork` waits `sample_prefork_seconds` in its place.
// - With `sample_is_newer` it takes any key, and its status has keys that no recorded one has.
// - A bad control makes it drain and exit, as Queen's does up to 0.8.1, and it allows no clock skew.
//   With `sample_discards_bad_controls` it carries on, as the recorded engine does.

const VERSION = '@VERSION';
const USAGE = "queen-supervisor - a sample master\n\nUsage:\n"
    . "  queen-supervisor [--php <binary>] [--artisan <path>]\n  queen-supervisor --config <path>\n";
const OS_ERRORS = [2 => 'No such file or directory', 13 => 'Permission denied', 21 => 'Is a directory'];
const STOP_SIGNALS = [SIGTERM, SIGINT, SIGHUP];
const FAILURES_THAT_OPEN = 5;

function say(string $line): void
{
    @fwrite(STDERR, "$line\n");
}

function need(mixed $condition, string $message, int $exit = 1): void
{
    $condition || throw new Exception($message, $exit);
}

function os_error(int $number): string
{
    return OS_ERRORS[$number] . " (os error $number)";
}

function stamp(int $epoch): string
{
    return gmdate('Y-m-d\TH:i:s\Z', $epoch);
}

/** lstat(2), or null for what is absent. */
function look(string $path): ?array
{
    clearstatcache(true);
    $found = @lstat($path);
    need($found || !is_dir(dirname($path)) || posix_access(dirname($path), POSIX_X_OK), os_error(13));
    return $found ?: null;
}

function kind(array $found): int
{
    return $found['mode'] & 0170000;
}

function is_private_file(array $found): bool
{
    return $found['mode'] === 0100600 && $found['uid'] === posix_geteuid();
}

/** @return resource */
function open_private(string $path, string $mode)
{
    $umask = umask(0077);
    try {
        return fopen($path, "{$mode}e");
    } finally {
        umask($umask);
    }
}

function decode(string $json): mixed
{
    return json_decode($json, true) ?? throw new Exception('expected value at line 1 column 1');
}

function parse_arguments(array $words): array
{
    $options = [];
    while (($flag = array_shift($words)) !== null) {
        need(in_array($flag, ['--config', '--php', '--artisan']), "unknown argument: $flag", 2);
        $value = array_shift($words);
        need($value !== null && !str_starts_with($value, '-'), "$flag needs a value", 2);
        need(!isset($options[$flag]), "$flag may only be specified once", 2);
        $options[$flag] = $value;
    }
    $is_mixed = isset($options['--config']) && count($options) > 1;
    need(!$is_mixed, '--config cannot be combined with --php or --artisan', 2);
    return $options;
}

/** Walks the path as it is written, and the target of each link. Returns whether it is sticky. */
function check_path(string $path, bool $is_state = true): bool
{
    $paths = ['/'];
    foreach (array_diff(explode('/', $path), ['', '.']) as $name) {
        $name === '..' ? array_pop($paths) : $paths[] = rtrim(end($paths), '/') . "/$name";
    }
    $sticky = false;
    foreach ($paths as $each) {
        $is_leaf = $is_state && $each === end($paths);
        $found = look($each);
        if (!$found) {
            need($is_leaf, "every parent of state_directory must already exist: $each");
            break;
        }
        $trusted = in_array($found['uid'], [0, posix_geteuid()]);
        need(
            $trusted || !$sticky,
            "state_directory child $each below a sticky directory must be owned by the supervisor user",
        );
        if (kind($found) === 0120000) {
            need(!$is_leaf, 'state_directory must not be a symbolic link');
            $target = readlink($each);
            $sticky = check_path($target[0] === '/' ? $target : dirname($each) . "/$target", false);
            continue;
        }
        need(kind($found) === 0040000, "state_directory ancestor $each must be a directory");
        need($trusted, "state_directory ancestor $each must be owned by root or the supervisor user");
        $sticky = (bool) ($found['mode'] & 01000);
        need(
            $is_leaf || $sticky || !($found['mode'] & 0022),
            "state_directory ancestor $each must not be group/world-writable unless it is a trusted sticky directory",
        );
    }
    return $sticky;
}

final class State
{
    public string $path;
    public string $instance;
    public int $started;
    private array $identity;
    private mixed $lock;

    public function __construct(string $path)
    {
        check_path($path);
        if (!look($path)) {
            mkdir($path);
            chmod($path, 0700);
        }
        $this->path = realpath($path);
        $this->identity = look($this->path);
        need($this->identity['uid'] === posix_geteuid(), 'state_directory must be owned by the supervisor user');
        need($this->identity['mode'] === 0040700, 'an existing state_directory must use mode 0700');

        $held = $this->lock_controls();
        $this->lock = open_private("$this->path/supervisor.lock", 'c+');
        chmod("$this->path/supervisor.lock", 0600);
        need(flock($this->lock, LOCK_EX | LOCK_NB), 'another Queen supervisor owns the state directory');
        [$this->instance, $this->started] = [bin2hex(random_bytes(20)), time()];
        ftruncate($this->lock, 0);
        fwrite($this->lock, json_encode([
            'instance_id' => $this->instance, 'pid' => getmypid(),
            'started_at' => stamp($this->started), 'started_at_epoch' => $this->started,
        ]));
        fclose($held);

        look("$this->path/exits") || mkdir("$this->path/exits", 0700);
        if (look("$this->path/exits")['uid'] !== posix_geteuid()) {
            say("exit markers disabled, a job timeout counts as a crash: $this->path/exits must be owned by the supervisor user");
        }
        array_map(fn ($file) => @unlink($file), glob("$this->path/exits/*") ?: []);
    }

    /** A directory that changes under a running master stops it. */
    private function verify(): void
    {
        check_path($this->path);
        $keys = array_flip(['dev', 'ino', 'mode', 'uid']);
        need(
            array_intersect_key(look($this->path) ?? [], $keys) === array_intersect_key($this->identity, $keys),
            'state_directory changed after generation acquisition',
        );
    }

    /** @return resource It waits for the lock without a timeout. */
    public function lock_controls()
    {
        $this->verify();
        $file = open_private("$this->path/control.lock", 'c+');
        need(is_private_file(fstat($file)), 'control lock must be a private owned regular file');
        flock($file, LOCK_EX);
        return $file;
    }

    public function take_command(): ?string
    {
        $path = "$this->path/control.json";
        if (!$found = look($path)) {
            return null;
        }
        try {
            need(is_private_file($found), 'control command must be a private owned regular file');
            $control = decode(file_get_contents($path));
        } finally {
            unlink($path);
        }
        $types = [
            'command' => 'string', 'nonce' => 'string', 'instance_id' => 'string', 'requested_at' => 'string',
            'requested_at_epoch' => 'integer', 'expires_at_epoch' => 'integer',
        ];
        foreach ($control as $key => $value) {
            need(isset($types[$key]), "unknown field `$key`");
        }
        need(array_map('gettype', $control + ['requested_at' => '']) == $types, 'a field is missing or mistyped');
        need(in_array($control['command'], ['pause', 'continue', 'terminate']), 'unknown command');
        need(
            $control['requested_at_epoch'] <= time() && time() <= $control['expires_at_epoch'],
            'control command is expired or has an invalid timestamp',
        );
        return $control['instance_id'] === $this->instance ? $control['command'] : null;
    }

    public function publish(array $status): void
    {
        $this->verify();
        $file = open_private($temporary = "$this->path/.status.$this->instance", 'w');
        fwrite($file, json_encode($status, JSON_UNESCAPED_SLASHES));
        fclose($file);
        rename($temporary, "$this->path/status.json");
    }
}

final class Pool
{
    /** @var array<int, float> When each worker started. */
    public array $running = [];
    /** @var array<int, float> When each draining worker is killed. */
    public array $draining = [];
    public int $desired = 0;
    public ?int $depth = null;
    private int $failures = 0;
    private ?float $restart_at = null;

    public function __construct(
        public string $supervisor,
        public string $queue,
        private array $options,
        private array $config,
    ) {
    }

    /** Starts at most `$budget` workers, and returns how many. */
    public function grow(int $budget): int
    {
        if (microtime(true) < $this->restart_at) {
            return 0;
        }
        $this->restart_at = null;
        // After a crash, one worker must prove itself before the others start.
        $wanted = $this->failures ? min(1, $this->desired) : $this->desired;
        for ($started = 0; $started < $budget && count($this->running) < $wanted; $started++) {
            $this->spawn();
        }
        return $started;
    }

    private function spawn(): void
    {
        $command = [$this->config['php_binary'], $this->config['artisan'], 'queue:work', $this->options['connection']];
        $command[] = '--queue=' . ($this->options['balance'] === 'off' ? implode(',', $this->options['queues']) : $this->queue);
        foreach (['sleep', 'timeout', 'tries', 'memory', 'max_jobs', 'max_time'] as $option) {
            $command[] = '--' . strtr($option, '_', '-') . "={$this->options[$option]}";
        }
        // The master may die before its child has asked to die with it.
        $if_alive = '[ $PPID = ' . getmypid() . ' ] && exec "$@"';
        // A signal must not reach the child while it still has the master's handlers.
        pcntl_sigprocmask(SIG_BLOCK, STOP_SIGNALS);
        if (($pid = pcntl_fork()) === 0) {
            array_map(fn ($signal) => pcntl_signal($signal, SIG_DFL), STOP_SIGNALS);
            pcntl_sigprocmask(SIG_UNBLOCK, STOP_SIGNALS);
            posix_setpgid(0, 0);
            chdir($this->config['cwd']);
            putenv("QUEEN_SUPERVISOR_EXITS_DIR={$this->config['state_directory']}/exits");
            pcntl_exec('/usr/bin/setpriv', ['--pdeathsig', 'KILL', '/bin/sh', '-c', $if_alive, 'sh', ...$command]);
        }
        pcntl_sigprocmask(SIG_UNBLOCK, STOP_SIGNALS);
        $this->running[$pid] = microtime(true);
        say("started $this->supervisor:$this->queue pid=$pid");
    }

    /** Retires at most `$budget` workers that it does not want, and returns how many. */
    public function shrink(int $budget): int
    {
        $surplus = max(0, min($budget, count($this->running) - $this->desired));
        $this->drain($surplus);
        return $surplus;
    }

    public function drain(?int $count = null): void
    {
        foreach (array_slice(array_reverse(array_keys($this->running)), 0, $count) as $pid) {
            posix_kill($pid, SIGTERM);
            $this->draining[$pid] = microtime(true) + $this->config['shutdown_grace'];
            unset($this->running[$pid]);
        }
    }

    /** At a shutdown, Queen's says nothing of a worker that it kills. */
    public function reap(bool $is_shutdown = false): void
    {
        $now = microtime(true);
        foreach ($this->draining as $pid => $deadline) {
            if (pcntl_waitpid($pid, $status, WNOHANG)) {
                unset($this->draining[$pid]);
            } elseif ($now > $deadline) {
                $is_shutdown || $this->tell($pid, 'exceeded shutdown grace; sending SIGKILL');
                posix_kill(-$pid, SIGKILL);
                $this->draining[$pid] = $now + 1;
            }
        }
        foreach ($this->running as $pid => $started) {
            if (pcntl_waitpid($pid, $status, WNOHANG)) {
                unset($this->running[$pid]);
                $this->exited($pid, $status, $now - $started);
            } elseif ($now - $started > $this->options['stable_after']) {
                $this->failures = 0;
            }
        }
    }

    private function exited(int $pid, int $status, float $seconds): void
    {
        $how = pcntl_wifexited($status) ? 'exit status: ' . pcntl_wexitstatus($status) : 'signal: ' . pcntl_wtermsig($status);
        $event = sprintf('exited %s after %.3fs', $status ? "with $how" : 'normally', $seconds);
        if (!$status || $seconds > $this->options['stable_after']) {
            $this->failures = 0;
            $this->tell($pid, $status ? "$event; restarting" : $event);
            return;
        }
        $longest = $this->options['restart_backoff_max'];
        $backoff = min($this->options['restart_backoff'] * 2 ** $this->failures++, $longest);
        [$wait, $name] = $this->failures >= FAILURES_THAT_OPEN ? [$longest, 'circuit open'] : [$backoff, 'restart backoff'];
        $this->restart_at = microtime(true) + $wait;
        $this->tell($pid, "$event; $name for {$wait}s");
    }

    private function tell(int $pid, string $event): void
    {
        say("[$this->supervisor:$this->queue] pid=$pid $event");
    }

    public function status(bool $is_running): array
    {
        [$running, $draining] = [count($this->running), count($this->draining)];
        return [
            'supervisor' => $this->supervisor, 'queue' => $this->queue,
            'desired' => $this->desired, 'running' => $running, 'pids' => array_keys($this->running),
            'draining' => $draining, 'draining_pids' => array_keys($this->draining),
            'depth' => $this->depth, 'depth_available' => $this->depth !== null,
            'ready' => $is_running && $this->depth !== null && ($running || !$this->desired),
            'capacity_satisfied' => $running >= $this->desired,
            'healthy' => !$this->failures, 'restart_failures' => $this->failures,
            'restart_state' => match (true) {
                !$this->failures => 'closed',
                !$this->restart_at => 'probe',
                $this->failures < FAILURES_THAT_OPEN => 'backoff',
                default => 'open',
            },
            'restart_in_seconds' => $this->restart_at ? (int) max(1, ceil($this->restart_at - microtime(true))) : null,
            'process_cost_per_worker' => 1, 'reserved_processes' => $running + $draining,
            'renewal_helpers_reserved' => 0, 'replicas' => null,
        ];
    }
}

/** The pools of one entry in `supervisors`, which share its workers. */
final class Supervisor
{
    /** @var array<string, Pool> */
    public array $pools = [];
    private float $balanced = 0;

    public function __construct(private string $name, private array $options, private array $config)
    {
        foreach ($options['queues'] as $queue) {
            $this->pools[$queue] = new Pool($name, $queue, $options, $config);
        }
    }

    public function balance(): void
    {
        $options = $this->options;
        if (microtime(true) - $this->balanced < $options['balance_cooldown']) {
            return;
        }
        $depths = $this->depths();
        $last = array_map(fn ($pool) => $pool->desired, $this->pools);
        // With no depth it keeps its last target, and at first gives each queue a worker.
        $shares = $depths || !array_sum($last) ? $this->shares($depths ?? array_map(fn () => 1, $last)) : $last;
        $baseline = $options[$options['balance'] === 'simple' ? 'processes' : 'min_processes'];
        $running = array_sum(array_map(fn ($pool) => count($pool->running), $this->pools));
        $budget = max($options['balance_max_shift'], $baseline - $running);
        foreach ($this->pools as $queue => $pool) {
            $pool->depth = $depths[$queue] ?? null;
            $pool->desired = $shares[$queue];
            $budget -= $pool->shrink($budget);
        }
        // Retiring a worker is a step too, so the last queues can wait long for theirs.
        foreach ($this->pools as $pool) {
            $budget -= $pool->grow($budget);
        }
        $this->balanced = $depths ? microtime(true) : $this->balanced;
    }

    /** Each queue with jobs gets a worker, and the others go where the most jobs wait for one. */
    private function shares(array $depths): array
    {
        ['balance' => $balance, 'min_processes' => $least, 'max_processes' => $most] = $this->options;
        if ($balance === 'simple') {
            [$depths, $least, $most] = [array_map(fn () => 1, $depths), ...array_fill(0, 2, $this->options['processes'])];
        }
        $shares = array_map(fn ($depth) => (int) ($depth && $balance !== 'off'), $depths);
        $total = (int) min($most, max($least, ceil(array_sum($depths) / $this->options['target_jobs_per_process'])));
        while (array_sum($shares) < $total) {
            foreach ($depths as $queue => $depth) {
                $loads[$queue] = max($depth, 1) / ($shares[$queue] + 1);
            }
            $shares[$balance === 'off' ? array_key_first($shares) : array_search(max($loads), $loads)]++;
        }
        return $shares;
    }

    private function depths(): ?array
    {
        foreach ($this->pools as $queue => $pool) {
            try {
                $depths[$queue] = $this->depth($pool->queue);
            } catch (Exception $error) {
                say("[$this->name:$queue] depth failed: {$error->getMessage()}");
                return null;
            }
        }
        return $depths;
    }

    private function depth_over_http(array $connection, string $queue): int
    {
        $path = '/api/v1/resources/queues/' . rawurlencode($queue) . '/depth';
        $url = "{$connection['url']}$path?group=" . rawurlencode($this->options['consumer_group']);
        $header = isset($connection['bearer_token']) ? "Authorization: Bearer {$connection['bearer_token']}" : '';
        $options = ['header' => $header, 'timeout' => $this->config['http_timeout'], 'ignore_errors' => true];
        $body = @file_get_contents($url, context: stream_context_create(['http' => $options]));
        need($body !== false, "error sending request for url ($url)");
        $status = explode(' ', $http_response_header[0], 2)[1];
        // A queue that does not exist yet is empty.
        need(in_array((int) $status, [200, 404]), "HTTP status error ($status) for url ($url)");
        return json_decode($body, true)['pending'] ?? 0;
    }

    private function depth(string $queue): int
    {
        $said = trim((string) @file_get_contents("{$this->config['cwd']}/storage/broker"));
        $said === 'hung' && usleep((int) ($this->config['http_timeout'] * 1e6));
        $connection = $this->config['connections'][$this->options['connection']] ?? [];
        $failure = 'error sending request for url (' . ($url = $connection['url'] ?? '') . ')';
        need(!in_array($said, ['down', 'hung']), $failure);
        if (str_starts_with($url, 'http://')) {
            return $this->depth_over_http($connection, $queue);
        }
        if (!preg_match('~^(tcp|unix)://~', $url)) {
            return json_decode($said, true)[$queue] ?? 0;
        }
        need($redis = @stream_socket_client($url, timeout: $this->config['http_timeout']), $failure);
        @fwrite($redis, 'LLEN "' . ($this->config['sample_redis_prefix'] ?? '') . "queues:$queue\"\r\n");
        need(preg_match('/^:(\d+)/', (string) @fgets($redis), $reply), $failure);
        return (int) $reply[1];
    }
}

final class Master
{
    private State $folder;
    private string $state = 'running';
    /** @var list<Pool> */
    private array $pools = [];
    /** @var list<Supervisor> */
    private array $supervisors = [];

    public function __construct(private array $config)
    {
        $this->folder = new State($config['state_directory']);
        $config['state_directory'] = $this->folder->path;
        foreach ($config['supervisors'] as $name => $options) {
            $this->supervisors[] = $supervisor = new Supervisor($name, $options, $config);
            array_push($this->pools, ...array_values($supervisor->pools));
        }
        pcntl_async_signals(true);
        foreach (STOP_SIGNALS as $signal) {
            pcntl_signal($signal, fn () => $this->state = 'terminating');
        }
        if (($config['prefork'] ?? false) && $seconds = $config['sample_prefork_seconds'] ?? 0) {
            usleep((int) ($seconds * 1e6));
            say('prefork: fork server started');
        }
        say('queen-supervisor started (' . count($config['supervisors']) . ' pool definitions)');
    }

    public function run(): void
    {
        $this->publish();
        try {
            for ($polled = 0; $this->state !== 'terminating'; usleep(20000)) {
                $this->obey();
                array_walk($this->pools, fn ($pool) => $pool->reap());
                if (microtime(true) - $polled >= $this->config['poll_interval']) {
                    $this->poll();
                    $polled = microtime(true);
                }
            }
        } finally {
            $this->shut_down();
        }
    }

    private function obey(): void
    {
        $held = $this->folder->lock_controls();
        try {
            $command = $this->folder->take_command();
        } catch (Exception $error) {
            need($this->config['sample_discards_bad_controls'] ?? false, "state control read failed: {$error->getMessage()}");
            say("control request discarded: {$error->getMessage()}");
        } finally {
            fclose($held);
        }
        if (!isset($command) || $this->state === 'terminating') {
            return;
        }
        say("obeying $command");
        $this->state = ['pause' => 'paused', 'continue' => 'running', 'terminate' => 'terminating'][$command];
        foreach ($command === 'pause' ? $this->pools : [] as $pool) {
            $pool->drain();
            $pool->depth = null;
        }
        $command === 'terminate' || $this->publish();
    }

    private function poll(): void
    {
        foreach ($this->supervisors as $supervisor) {
            $this->state === 'running' && $supervisor->balance();
        }
        $this->state === 'terminating' || $this->publish();
    }

    /** There is no heartbeat during the drain: the status says `terminating` until it is over. */
    private function shut_down(): void
    {
        $this->state = 'terminating';
        array_walk($this->pools, fn ($pool) => $pool->desired = 0);
        try {
            $this->publish();
        } finally {
            array_walk($this->pools, fn ($pool) => $pool->drain());
            for (; array_filter(array_column($this->pools, 'draining')); usleep(20000)) {
                array_walk($this->pools, fn ($pool) => $pool->reap(is_shutdown: true));
            }
        }
        $this->publish('stopped');
    }

    private function publish(?string $state = null): void
    {
        $state ??= $this->state;
        $listed = array_map(fn ($pool) => $pool->status($state === 'running'), $this->pools);
        $unlisted = array_flip(['supervisor', 'queue', 'running', 'draining_pids', 'healthy', 'renewal_helpers_reserved', 'replicas']);
        foreach ($listed as $pool) {
            $nested[$pool['supervisor']][$pool['queue']] = array_diff_key($pool, $unlisted) + ['processes' => $pool['running']];
        }
        foreach ($this->config['supervisors'] as $name => $options) {
            $supervisors[] = ['name' => $name] + array_intersect_key($options, SHOWN_OPTIONS);
        }
        [$running, $draining] = [array_sum(array_column($listed, 'running')), array_sum(array_column($listed, 'draining'))];
        $unseen = $this->config['sample_is_newer'] ?? false ? ['weather' => ['outlook' => 'fair']] : [];
        $listed = array_map(fn ($pool) => $pool + $unseen, $listed);
        $this->folder->publish($unseen + [
            'schema' => 'queen.supervisor.status/v1', 'engine' => 'sample', 'engine_version' => VERSION,
            'client_version' => '2.5.0', 'hostname' => gethostname(), 'pid' => getmypid(),
            'instance_id' => $this->folder->instance, 'started_at_epoch' => $this->folder->started,
            'updated_at' => stamp(time()), 'updated_at_epoch' => time(),
            'uptime_seconds' => time() - $this->folder->started,
            'state' => $state, 'paused' => $state === 'paused', 'stopping' => $state === 'terminating',
            'ready' => !in_array(false, array_column($listed, 'ready')),
            'capacity_satisfied' => !in_array(false, array_column($listed, 'capacity_satisfied')),
            'draining' => $draining, 'pool_status' => $listed, 'pools' => $nested,
            'process_budget' => [
                'limit' => $this->config['process_limit'], 'used' => $running + $draining,
                'available' => $this->config['process_limit'] - $running - $draining,
                'active_worker_processes' => $running, 'draining_worker_processes' => $draining,
                'renewal_helpers_reserved' => 0,
            ],
            'configuration' => array_intersect_key($this->config, DEFAULTS) + ['supervisors' => $supervisors],
        ]);
    }
}

set_error_handler(function (int $level, string $message): bool {
    $known = array_filter(OS_ERRORS, fn ($text) => str_ends_with($message, $text));
    need(!(error_reporting() & $level), $known ? os_error(array_key_first($known)) : $message);
    return true;
});
$words = array_slice($argv, 1);
try {
    if (array_intersect($words, ['-h', '--help'])) {
        echo USAGE;
    } elseif (array_intersect($words, ['-V', '--version'])) {
        echo 'queen-supervisor ', VERSION, "\n";
    } else {
        $options = parse_arguments($words) + ['--php' => 'php', '--artisan' => 'artisan'];
        $json = isset($options['--config'])
            ? read_private_configuration($options['--config'])
            : ask_artisan($options['--php'], $options['--artisan']);
        (new Master(validate($json)))->run();
    }
} catch (Exception $error) {
    say("queen-supervisor: {$error->getMessage()}" . ($error->getCode() === 2 ? "\n\n" . USAGE : ''));
    exit($error->getCode() ?: 1);
}
