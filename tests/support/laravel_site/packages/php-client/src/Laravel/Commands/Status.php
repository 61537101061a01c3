<?php

namespace Queen\Laravel\Commands;

/** The probes of Queen's `queen:supervisor`, with the main rules of each verdict. No controls. */
class Status extends \Illuminate\Console\Command
{
    protected $signature = 'queen:supervisor {action=status} {--check} {--check-liveness}';

    public function handle(): int
    {
        $folder = Config::stateDirectory();
        $status = json_decode((string) @file_get_contents("$folder/status.json"), true);
        if ($this->argument('action') !== 'status' || !$status || fileowner($folder) !== posix_geteuid()) {
            return 1;
        }
        flock($control = fopen("$folder/control.lock", 'r'), LOCK_EX);
        $held = !flock(fopen("$folder/supervisor.lock", 'r'), LOCK_EX | LOCK_NB);
        fclose($control);
        $live = $held && in_array($status['state'], ['running', 'paused'], true)
            && time() - $status['updated_at_epoch'] <= $status['configuration']['heartbeat_timeout'];
        $pools = collect($status['pool_status']);
        $ready = $live && $status['state'] === 'running' && $pools->isNotEmpty()
            && $pools->every(fn ($pool) => $pool['depth_available'] && ($pool['running'] || !$pool['desired']));
        $this->line($status['state']);

        return (int) ($this->option('check') && !$ready || $this->option('check-liveness') && !$live);
    }
}
