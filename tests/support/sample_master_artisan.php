<?php
// A stand-in for an app's artisan, for tests that need a master and no Laravel.

$storage = __DIR__ . '/storage';
$changes = json_decode(file_get_contents(__DIR__ . '/artisan.json'), true);

if ($argv[1] === 'queen:supervisor-config') {
    $name = 'QUEEN_SUPERVISOR_STATE_DIRECTORY';
    preg_match("/^$name=['\"]?([^'\"\n]+)/m", (string) @file_get_contents(__DIR__ . '/.env'), $line);
    $state = getenv($name) ?: $line[1] ?? "$storage/queen-supervisor";
    echo json_encode($changes + [
        'version' => 2, 'cwd' => __DIR__, 'php_binary' => PHP_BINARY, 'artisan' => __FILE__,
        'state_directory' => $state[0] === '/' ? $state : __DIR__ . "/$state",
        'shutdown_grace' => 75, 'process_limit' => 256,
    ]), "\n";
    exit;
}

if (file_exists(__DIR__ . '/workers-exit')) {
    exit((int) file_get_contents(__DIR__ . '/workers-exit'));
}
// Like queue:work, it finishes its job after SIGTERM. A job lasts while its file is there.
$stopping = false;
pcntl_async_signals(true);
pcntl_signal(SIGTERM, function () use (&$stopping) {
    $stopping = true;
});
for (; !$stopping; usleep(20000)) {
    if (@rename("$storage/job", "$storage/job.running")) {
        file_put_contents("$storage/events", "job started\n", FILE_APPEND);
        for (; file_exists("$storage/job.running"); clearstatcache()) {
            usleep(20000);
        }
        file_put_contents("$storage/events", "job finished\n", FILE_APPEND);
    }
}
