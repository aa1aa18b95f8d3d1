"""The recursive algorithms for a tree of rigid bodies."""
