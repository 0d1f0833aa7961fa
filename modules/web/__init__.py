"""What the page and the APIs share as HTTP servers."""
