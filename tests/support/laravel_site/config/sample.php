<?php

// What tests can make the stand-in for Queen's client do.
return [
    // JSON that is merged into the form of the configuration that only the engine gets.
    'for_engine' => env('SAMPLE_FOR_ENGINE'),
    'warning' => env('SAMPLE_WARNING'),
    'unnamed_pools' => env('SAMPLE_UNNAMED_POOLS'),
    'prefork_seconds' => env('SAMPLE_PREFORK_SECONDS'),
    // The address of an HTTP broker, which the master then asks for depths in place of Redis.
    'broker' => env('SAMPLE_BROKER'),
    'boot_seconds' => env('SAMPLE_BOOT_SECONDS'),
    'workers_exit' => env('SAMPLE_WORKERS_EXIT'),
    // Every pop fails with this, while the depth can still be had.
    'fetch_error' => env('SAMPLE_FETCH_ERROR'),
];
