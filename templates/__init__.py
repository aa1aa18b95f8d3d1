"""The jinja2 templates of generated code, installed as `kinegen_templates`."""
