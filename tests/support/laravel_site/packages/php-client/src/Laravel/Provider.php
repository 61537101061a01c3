<?php

namespace Queen\Laravel;

class Provider extends \Illuminate\Support\ServiceProvider
{
    public function boot(): void
    {
        $this->commands([Commands\Config::class, Commands\Install::class, Commands\Status::class]);
    }
}
