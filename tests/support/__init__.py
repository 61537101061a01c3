"""What the tests stand on: a publisher, servers, sample engines, and an app to run in."""
