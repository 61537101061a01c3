#!/usr/bin/env php
<?php
// The launcher of queen-supervisor, written by `queen export`. Do not edit it: export again.
$engine = __DIR__ . '/@ENGINE@';
$expected = '@SHA256@';

function refuse(string $message, string $hint = 'Build the image again.'): void
{
    error_log("queen-supervisor: $message\nhint: $hint", 4);
    exit(70);
}

/** Returns the engine version that the app's Queen client needs, or null if it has no client. */
function version_needed_by(string $app): ?string
{
    $composer = (string) @file_get_contents("$app/composer.json");
    $vendor = getenv('COMPOSER_VENDOR_DIR') ?: json_decode($composer, true)['config']['vendor-dir'] ?? 'vendor';
    $file = (str_starts_with($vendor, '/') ? $vendor : "$app/$vendor") . '/@CLIENT@/@PIN_FILE@';
    if (!file_exists($file) && !str_contains($composer, '"@CLIENT@"')) {
        return null;
    }
    $code = is_file($file) ? @php_strip_whitespace($file) : ''; // That also strips comments.
    if (preg_match_all("/\bconst\s+(?:string\s+)?VERSION\s*=\s*'([0-9.]+)'\s*;/", $code, $found) !== 1) {
        refuse(
            "cannot read the engine version from $file",
            'Run `composer install` first. If the vendor folder is somewhere else, set COMPOSER_VENDOR_DIR.'
        );
    }
    return $found[1][0];
}

if (!function_exists('pcntl_exec') || !function_exists('pcntl_signal') || !function_exists('posix_kill')) {
    refuse(
        "Queen needs PHP's pcntl and posix extensions, but one is missing or has its functions disabled",
        "Install it. In Docker's php images, that is: RUN docker-php-ext-install pcntl. On Heroku, require ext-pcntl in composer.json."
    );
}

$option = array_search('--artisan', $argv, true);
$artisan = $option ? $argv[$option + 1] ?? null : null;
if ($artisan && !is_file($artisan)) {
    refuse(
        "$artisan is missing, or this user cannot reach it",
        "In your Compose file or Deployment, change that folder throughout to the app's folder in the image."
    );
}
$app = dirname($artisan ?: 'artisan');
$version = basename(dirname($engine, 2));
$needed = version_needed_by($app) ?? $version;
if ($needed !== $version) {
    refuse(
        "the app's Queen client needs engine $needed, but " . __DIR__ . " holds $version",
        'Run `queen lock` in the app and commit the lock. Then build or export again.'
    );
}
if (file_exists("$app/.env") && !is_readable("$app/.env") && !is_file("$app/bootstrap/cache/config.php")) {
    error_log('queen-supervisor: uid ' . posix_geteuid() . " cannot read $app/.env, so Laravel will ignore it. Let that uid read the file.", 4);
}
$storage = getenv('LARAVEL_STORAGE_PATH') ?: "$app/storage";
foreach (array_filter([$storage, "$storage/app", "$storage/logs", "$storage/logs/laravel.log"], 'file_exists') as $path) {
    if (!is_writable($path)) {
        error_log('queen-supervisor: uid ' . posix_geteuid() . " cannot write $path, so jobs may lose files and logs. Run the workers as the uid that runs the web's PHP, and let it write there.", 4);
        break;
    }
}

// Whoever could write one of these could swap the engine between the check and the start.
foreach ([__FILE__, __DIR__, dirname($engine, 2), dirname($engine), $engine] as $path) {
    $status = @lstat($path) ?: refuse("$path is missing, or this user cannot reach it");
    if (is_link($path) || $status['mode'] & 0022) {
        refuse(
            "$path is a symlink, or is writable by its group or by others",
            'Build or export again, and keep any chmod -R away from ' . __DIR__ . '.'
        );
    }
}
$found = is_file($engine) ? @hash_file('sha256', $engine) : false;
if ($found !== $expected) {
    refuse($found ? "$engine has changed: its SHA-256 is $found, not $expected" : "cannot read $engine");
}
pcntl_signal(SIGPIPE, SIG_DFL); // PHP ignores it, and the engine would inherit that.
@pcntl_exec($engine, array_slice($argv, 1));
refuse(
    "cannot execute $engine: " . pcntl_strerror(pcntl_get_last_error()),
    "Give `queen export` this image's platform as --target. The folder must not be noexec."
);
