"""The forecasting pipeline: dataset preparation, search, model selection and refitting."""
