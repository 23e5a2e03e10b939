defaults: [embedded, _self_]
name: processes
