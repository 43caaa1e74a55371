"""The pictures of video files and pipes, through PyAV."""
