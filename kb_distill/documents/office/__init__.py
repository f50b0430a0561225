"""Word, PowerPoint, Excel, OpenDocument, RTF and CSV files, which anydoc converts."""
