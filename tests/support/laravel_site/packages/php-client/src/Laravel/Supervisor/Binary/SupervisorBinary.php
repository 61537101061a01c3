<?php

namespace Queen\Laravel\Supervisor\Binary;

final class SupervisorBinary
{
    public const VERSION = '0.6.0';

    public static function arch(): string
    {
        return php_uname('m') === 'x86_64' ? 'amd64' : 'arm64';
    }

    public static function folder(string $tree): string
    {
        return "$tree/".self::VERSION.'/linux-'.self::arch();
    }
}
