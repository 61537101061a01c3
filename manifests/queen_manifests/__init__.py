"""What the documents say: manifest, receipt, lock and pins. No I/O."""
