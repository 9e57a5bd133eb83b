"""What a run keeps on disk, and how it is written safely. Nothing here knows the model."""
