"""SQL, migrations, chunks and retention."""
