<?php

namespace Queen\Laravel;

use Illuminate\Queue\Connectors\RedisConnector;

class Provider extends \Illuminate\Support\ServiceProvider
{
    public function boot(): void
    {
        $this->commands([Commands\Config::class, Commands\Install::class, Commands\Status::class]);
        if (!getenv('QUEEN_SUPERVISOR_EXITS_DIR')) {
            return;
        }
        // This is a master's worker.
        usleep((int) (config('sample.boot_seconds') * 1e6));
        if (config('sample.workers_exit') !== null) {
            fwrite(STDERR, "The sample worker exits as it boots.\n");
            exit((int) config('sample.workers_exit'));
        }
        $this->app['queue']->addConnector('redis', fn () => new class ($this->app['redis']) extends RedisConnector {
            public function connect(array $config)
            {
                return new WatchedQueue($this->redis, $config['queue'], $config['connection'], $config['retry_after']);
            }
        });
    }
}
