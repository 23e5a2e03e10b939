# A subclass of torch.nn.Module, built as Class(shape=..., outputs=..., **args).
name: custom
_target_: null
args: {}
