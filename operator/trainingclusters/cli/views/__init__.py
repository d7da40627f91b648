"""Terminal views: each turns a document into lines and tables."""
