<?php

namespace App\Jobs;

/** Writes a line of JSON to storage/logs/jobs.log when it starts, and another when it finishes. */
class Record implements \Illuminate\Contracts\Queue\ShouldQueue
{
    public function __construct(
        public string $name,
        public bool $hold,
        public float $seconds,
        public ?string $php,
        public ?string $queue,
        public ?int $timeout,
    ) {
    }

    public function handle(): void
    {
        $this->record('started');
        while ($this->hold && !file_exists(storage_path("app/finish-$this->name"))) {
            usleep(20000);
        }
        // A signal ends one sleep early.
        for ($end = microtime(true) + $this->seconds; microtime(true) < $end;) {
            usleep(20000);
        }
        $this->record('finished', $this->php === null ? null : eval($this->php));
    }

    private function record(string $event, mixed $result = null): void
    {
        $line = ['job' => $this->name, 'event' => $event, 'release' => base_path(), 'result' => $result];
        $line += ['pid' => getmypid(), 'uid' => posix_geteuid()];
        file_put_contents(storage_path('logs/jobs.log'), json_encode($line)."\n", FILE_APPEND);
    }
}
