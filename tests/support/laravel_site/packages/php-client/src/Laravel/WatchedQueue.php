<?php

namespace Queen\Laravel;

/** As Queen's driver does, it keeps a file in the state directory while its pops fail. */
class WatchedQueue extends \Illuminate\Queue\RedisQueue
{
    private ?array $failing = null;

    public function pop($queue = null)
    {
        $file = getenv('QUEEN_SUPERVISOR_EXITS_DIR').'/'.getmypid().'.pop-failures';
        try {
            config('sample.fetch_error') && throw new \RuntimeException(config('sample.fetch_error'));
            $job = parent::pop($queue);
        } catch (\Exception $error) {
            $this->failing ??= ['pid' => getmypid(), 'failing_since' => time(), 'failures' => 0];
            $this->failing['failures']++;
            $this->failing['error'] = $error::class.": {$error->getMessage()}";
            file_put_contents("$file.tmp", json_encode($this->failing));
            chmod("$file.tmp", 0600);
            rename("$file.tmp", $file);
            throw $error;
        }
        $this->failing && unlink($file);
        $this->failing = null;

        return $job;
    }
}
