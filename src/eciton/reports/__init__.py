"""HTML reports and comparison tables. Each report module is imported only when it is needed."""
