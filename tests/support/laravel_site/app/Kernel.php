<?php

namespace App;

class Kernel extends \Illuminate\Foundation\Console\Kernel
{
    protected function commands()
    {
        $options = '{--hold} {--seconds=0} {--php=} {--queue=} {--timeout=} {--count= : Push NAME-1, NAME-2 and so on}';
        $this->command("job:push {name} $options", function () {
            $count = $this->option('count');
            foreach ($count ? array_map(fn ($n) => "-$n", range(1, $count)) : [''] as $suffix) {
                app(\Illuminate\Contracts\Bus\Dispatcher::class)->dispatch(new Jobs\Record(
                    $this->argument('name').$suffix,
                    $this->option('hold'),
                    (float) $this->option('seconds'),
                    $this->option('php'),
                    $this->option('queue'),
                    $this->option('timeout'),
                ));
            }
        });
    }
}
