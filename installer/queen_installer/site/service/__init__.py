"""`queen service`: print, install and remove the definition that keeps the master running."""
