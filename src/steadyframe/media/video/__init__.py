"""The video stream of a file or a pipe, through PyAV."""
