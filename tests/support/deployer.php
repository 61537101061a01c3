<?php
// As much of Deployer as a page's block uses: php deployer.php BLOCK COMMAND NAME=SCRIPT...
// The scripts are Deployer's own tasks. `deploy` runs them all in order, but for `rollback`.

$tasks = $before = $after = [];

function task($name, $body)
{
    $GLOBALS['tasks'][$name] = $body;
}

function before($name, $hook)
{
    $GLOBALS['before'][$name][] = $hook;
}

function after($name, $hook)
{
    $GLOBALS['after'][$name][] = $hook;
}

function invoke($task)
{
    is_string($task) ? $GLOBALS['tasks'][$task]() : $task();
}

function test($command)
{
    return shell($command) === 0;
}

function run($command, $timeout = 300, $real_time_output = false)
{
    if (shell($command)) {
        throw new RuntimeException("The command failed: $command");
    }
}

function shell($command)
{
    $release = realpath('/srv/shop/release');
    $paths = [
        '{{deploy_path}}' => '/srv/shop',
        '{{current_path}}' => '/srv/shop/current',
        '{{release_path}}' => $release,
        '{{release_or_current_path}}' => $release ?: '/srv/shop/current',
    ];
    passthru('bash -c '.escapeshellarg(strtr($command, $paths)), $code);
    clearstatcache(true);

    return $code;
}

function with_hooks($name)
{
    array_map('invoke', [...$GLOBALS['before'][$name] ?? [], $name, ...$GLOBALS['after'][$name] ?? []]);
}

foreach (array_slice($argv, 3) as $pair) {
    [$name, $script] = explode('=', $pair, 2);
    task($name, fn () => run("set -e; $script"));
}
$steps = $argv[2] === 'deploy' ? array_diff(array_keys($tasks), ['rollback']) : [$argv[2]];
task('deploy:failed', fn () => null);
eval($argv[1]);
try {
    array_map('with_hooks', $steps);
} catch (RuntimeException) {
    $argv[2] === 'deploy' && with_hooks('deploy:failed');
    exit(1);
}
