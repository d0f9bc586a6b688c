"""Detection, back-projection and multi-view fusion."""
