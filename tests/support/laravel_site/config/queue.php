<?php

return [
    'default' => 'redis',
    'connections' => [
        'redis' => ['driver' => 'redis', 'connection' => 'broker', 'queue' => 'default', 'retry_after' => env('QUEUE_RETRY_AFTER', 90)],
    ],
    'failed' => ['driver' => 'null'],
];
