"""The engine in a container image: the export, its SBOM, and the definitions around it."""
