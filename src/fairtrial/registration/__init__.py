"""From a study folder to a lock, and from a lock back to a trial that can be run or recounted."""
