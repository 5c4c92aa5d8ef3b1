// Building the document out of nodes, so that no text is ever read as HTML.
