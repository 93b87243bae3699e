affine_trainable: false
auto_save: false
base_fun_name: silu
ckpt_path: ./model
device: cpu
grid: 5
grid_eps: 0.02
grid_range:
- -1
- 1
k: 3
mult_arity: 2
round: 0
sb_trainable: true
sp_trainable: true
state_id: 0
symbolic.funs_name.0:
- - '0'
  - '0'
- - '0'
  - '0'
- - '0'
  - '0'
- - '0'
  - '0'
- - '0'
  - '0'
symbolic.funs_name.1:
- - '0'
  - '0'
  - '0'
  - '0'
  - '0'
symbolic_enabled: true
width:
- - 2
  - 0
- - 5
  - 0
- - 1
  - 0
