"""The demo: `answers` runs the models, `routes` takes the page's questions, and `static/` draws the answers.

Gradio serves it, and gives it its login, its uploads and the public `/caption`.
"""
