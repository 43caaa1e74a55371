"""The tracks that go with a video stream: audio, subtitles, covers, fonts and tags."""
