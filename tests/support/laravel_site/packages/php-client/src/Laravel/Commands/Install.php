<?php

namespace Queen\Laravel\Commands;

use Queen\Laravel\Supervisor\Binary\SupervisorBinary;

/** Leaves the tree that Queen's installer leaves. It takes a release from a local folder only. */
class Install extends \Illuminate\Console\Command
{
    protected $signature = 'queen:supervisor-install {--base-url=}';

    public function handle(): int
    {
        $source = $this->option('base-url') ?? config('queen.supervisor_binary.release_base_url');
        $text = file_get_contents("$source/queen-supervisor-manifest.json");
        $manifest = json_decode($text, true);
        $artifact = collect($manifest['artifacts'])->where('os', 'linux')->firstWhere('arch', SupervisorBinary::arch());
        $folder = SupervisorBinary::folder(config('queen.supervisor_binary.install_path'));
        @mkdir($folder, 0755, true);
        $archive = escapeshellarg("$source/{$artifact['filename']}");
        system("tar -xzf $archive --no-same-owner -C ".escapeshellarg($folder).' queen-supervisor', $status);
        file_put_contents("$folder/receipt.json", json_encode([
            'schema_version' => 1,
            'version' => $manifest['version'],
            'target' => $artifact['target'],
            'source_commit' => $manifest['source_commit'],
            'manifest_sha256' => hash('sha256', $text),
            'archive_filename' => $artifact['filename'],
            'archive_sha256' => $artifact['sha256'],
            'binary_sha256' => hash_file('sha256', "$folder/queen-supervisor"),
        ], JSON_PRETTY_PRINT));

        return $status;
    }
}
