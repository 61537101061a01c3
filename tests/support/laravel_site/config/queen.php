<?php

return [
    'bearer_token' => env('QUEEN_BEARER_TOKEN'),

    'supervisor' => [
        'poll_interval' => env('QUEUE_POLL_INTERVAL', 0.1),
        'shutdown_grace' => env('QUEUE_SHUTDOWN_GRACE', 75),
        'read_bearer_token' => env('QUEEN_SUPERVISOR_READ_BEARER_TOKEN'),
        'process_limit' => 256,
        'state_directory' => env('QUEEN_SUPERVISOR_STATE_DIRECTORY', storage_path('queen-supervisor')),
        'supervisors' => [
            'default' => [
                'connection' => 'redis',
                'queues' => env('QUEUE_NAMES', 'default'),
                'balance' => env('QUEUE_BALANCE', 'simple'),
                'balance_cooldown' => env('QUEUE_BALANCE_COOLDOWN', 0),
                'min_processes' => env('QUEUE_MIN_PROCESSES', 1),
                'max_processes' => env('QUEUE_MAX_PROCESSES', 1),
                'max_jobs' => env('QUEUE_MAX_JOBS', 0),
                'max_time' => env('QUEUE_MAX_TIME', 0),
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
