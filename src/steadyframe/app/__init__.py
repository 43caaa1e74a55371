"""The local page behind `steadyframe app`. Only `page` and `server` import Gradio, so its workers start quickly."""
