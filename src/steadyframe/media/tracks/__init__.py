"""All that goes with a video's pictures: sound, subtitles, covers, fonts and tags."""
