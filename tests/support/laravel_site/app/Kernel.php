<?php

namespace App;

class Kernel extends \Illuminate\Foundation\Console\Kernel
{
    protected function commands()
    {
        $this->command('job:push {name} {--hold} {--seconds=0} {--php=}', function () {
            dispatch(new Jobs\Record(
                $this->argument('name'),
                $this->option('hold'),
                (float) $this->option('seconds'),
                $this->option('php'),
            ));
        });
    }
}
