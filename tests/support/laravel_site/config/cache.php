<?php

return ['default' => 'redis', 'stores' => ['redis' => ['driver' => 'redis']]];
