"""Takes the text out of a document, such as a web page, and puts its translation back.

Each format has one module with one function, `edits(source, job)`. It parses the source, calls
`job.translate` on each segment of text, and yields the stretches of the source to overwrite. All
the rest is copied, so a document keeps its layout byte for byte. `Document` runs that function
twice: first to collect the segments for the model, and then with their translations.
"""
