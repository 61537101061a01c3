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

if (!function_exists('pcntl_exec') || !function_exists('pcntl_signal')) {
    refuse('this PHP cannot use pcntl', 'Install that extension, and do not disable its functions.');
}
// Whoever could write one of these could swap the engine between the check and the start.
foreach ([__FILE__, __DIR__, dirname($engine, 2), dirname($engine), $engine] as $path) {
    $status = @lstat($path) ?: refuse("$path is missing or out of reach");
    if (is_link($path) || $status['mode'] & 0022) {
        refuse("$path is a link, or is writable by its group or by others");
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
    "Export with this image's --target, to a folder that allows programs."
);
