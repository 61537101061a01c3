<?php
// As much of Deployer 7 and 8 as a page's block uses: php deployer.php BLOCK COMMAND NAME=SCRIPT...
// The scripts are Deployer's own tasks. `deploy` runs them all in order, but for `rollback`, and
// ends with 8's `artisan:reload`. The variable OPTIONS has what would follow `-o`.

$tasks = $before = $after = [];

function get($name, $default)
{
    parse_str(getenv('OPTIONS') ?: '', $options);

    return $options[$name] ?? $default;
}

function writeln($text)
{
    echo "$text\n";
}

// The sample app's Laravel has no `reload`, so this does to the workers what 12.41's does.
function artisan($command, $options = [])
{
    return match ($command) {
        'reload' => fn () => shell('php {{current_path}}/artisan queue:restart'),
        'reload --except=queue' => fn () => null,
    };
}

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

// `timeout` is the only named argument that we need, of those that both versions have. Deployer
// shows a command's output only if it fails, or with -v. Here that goes to stderr.
function run($command, $timeout = 300)
{
    ob_start();
    $code = shell($command);
    $output = ob_get_clean();
    if ($code) {
        fwrite(STDERR, $output);
        throw new RuntimeException("The command failed: $command");
    }

    return rtrim($output);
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
    task($name, fn () => writeln(run("set -e; $script")));
}
task('artisan:reload', artisan('reload'));
$steps = $argv[2] === 'deploy' ? array_diff(array_keys($tasks), ['rollback']) : [$argv[2]];
task('deploy:failed', fn () => null);
eval($argv[1]);
try {
    array_map('with_hooks', $steps);
} catch (RuntimeException) {
    $argv[2] === 'deploy' && with_hooks('deploy:failed');
    exit(1);
}
