"""Multi-view fusion: associates observations into tracks, and refines tracks into nodes."""
