"""From Arrow rows and a blob to predictions. Imports no training library."""
