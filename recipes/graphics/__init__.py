"""Generated screenshots, charts, diagrams, logos and pages, each with a short, general caption."""
