"""Export formats that run without Eciton. Each `render_files` maps file names to contents."""
