<?php

namespace App;

class Application extends \Illuminate\Foundation\Application
{
    /** Debian has Laravel 8. The versions that Queen needs read this variable by themselves. */
    public function storagePath()
    {
        return $_ENV['LARAVEL_STORAGE_PATH'] ?? $_SERVER['LARAVEL_STORAGE_PATH'] ?? parent::storagePath();
    }

    public function make($abstract, array $parameters = [])
    {
        return $abstract === 'path.storage' ? $this->storagePath() : parent::make($abstract, $parameters);
    }
}
