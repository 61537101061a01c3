<?php

return [
    'supervisor' => [
        'poll_interval' => env('QUEUE_POLL_INTERVAL', 0.1),
        'shutdown_grace' => env('QUEUE_SHUTDOWN_GRACE', 75),
        'process_limit' => 256,
        'state_directory' => env('QUEEN_SUPERVISOR_STATE_DIRECTORY', storage_path('queen-supervisor')),
        'supervisors' => [
            'default' => [
                'connection' => 'redis',
                'queues' => ['default'],
                'processes' => 1,
                'max_processes' => 1,
                'timeout' => env('QUEUE_TIMEOUT', 60),
                'retry_after' => 90,
                'sleep' => 0.1,
                'tries' => 3,
                'memory' => 128,
                'lease_renewal' => false,
            ],
        ],
    ],

    'supervisor_binary' => [
        'install_path' => env('QUEEN_SUPERVISOR_INSTALL_PATH', storage_path('queen-supervisor-bin')),
        'release_base_url' => env('QUEEN_SUPERVISOR_RELEASE_BASE_URL'),
        'manifest' => null,
        'manifest_sha256' => null,
    ],
];
