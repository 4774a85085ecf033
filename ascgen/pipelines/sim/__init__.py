"""The interpreter of pipelines. It works on the IR and on objects, and knows no blob."""
